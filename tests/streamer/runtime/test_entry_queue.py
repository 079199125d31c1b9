from streamer.runtime.entry_queue import EntryQueue
from streamer.storage.journal import JournalEntry


async def test_waiting_entries_are_merged_up_to_a_limit_and_never_across_a_command():
    queue = EntryQueue()
    for number in range(1, 6):
        queue.put_entry(JournalEntry(number, [None, None]), 10)
        if number == 4:
            queue.put_command("reload")
    items = [await queue.take_next(lambda run: run.envelope_count >= 6) for _ in range(4)]
    assert items.pop(2) == "reload"
    runs = [([entry.number for entry in run.entries], run.queued_bytes) for run in items]
    assert runs == [([1, 2, 3], 30), ([4], 10), ([5], 10)]
