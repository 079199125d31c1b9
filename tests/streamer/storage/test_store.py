import sqlite3
from contextlib import closing

import pytest

from streamer.connectors.mqtt.session import load_session
from streamer.core.errors import InputError, StreamerError
from streamer.core.message_batch import MessageBatch
from streamer.storage.database import StoreError
from streamer.storage.schema import FORMAT, BlobFormat
from streamer.storage.store import open_store
from tests.support.feeds import build_message

RETENTION_BYTES = 1000


def open_test_store(path, schema=b"schema"):
    return open_store(path, BlobFormat(schema, migrate_blob=None))


def read_state_log(store):
    return store.get_source_state("s").read_log(RETENTION_BYTES)


def append_payloads(store, *payloads, state_log=b""):
    batch = MessageBatch(
        "s", [build_message(payload) for payload in payloads], 0, state_log, RETENTION_BYTES
    )
    return store.journal.append_batches([batch])


def read_journal(store):
    entries = store.journal.read_entries(store.journal.last_entry)
    return [[envelope.payload for envelope in entry.envelopes] for entry in entries]


@pytest.fixture
def directory(tmp_path):
    with open_test_store(tmp_path / "state") as store:
        store.commit_checkpoint([("model", b"weights" * 5000)], 0, b"{}")
        append_payloads(store, b"reading")
    return tmp_path / "state"


def test_a_checkpoint_trims_the_journal_and_numbers_continue(tmp_path):
    with open_test_store(tmp_path) as store:
        first = append_payloads(store, b"1", b"2")
        append_payloads(store, b"3")
        store.commit_checkpoint([("a", b"x")], first.number, b"{}")
    with open_test_store(tmp_path) as store:
        assert (read_journal(store), store.checkpoints.get("a")) == ([[b"3"]], b"x")
        store.commit_checkpoint([], store.journal.last_entry, b"{}")
    with open_test_store(tmp_path) as store:
        assert (read_journal(store), store.journal.size) == ([], 0)
        assert append_payloads(store, b"4").number == 3


def test_a_checkpoint_counts_whole_or_not_at_all(tmp_path):
    with open_test_store(tmp_path) as store:
        store.commit_checkpoint([("a", b"old"), ("b", b"old"), ("c", b"old")], 0, b"{}")
        store.checkpoints.stage_blobs([("a", b"lost"), ("d", b"lost")])
        store.checkpoints.quarantine_blob("a", b"lost", "why")
        assert store.checkpoints.get("a") == b"lost"
    with open_test_store(tmp_path) as store:
        store.checkpoints.discard_uncommitted()
        store.checkpoints.stage_blobs([("b", b"new")])
        store.commit_checkpoint([("c", b"")], 0, b"{}")
        assert store.database.fetch_rows("SELECT key, data FROM checkpoints ORDER BY key") == [
            ("a", b"old"),
            ("b", b"new"),
        ]
        assert store.quarantine.list_entries() == []


def test_large_blobs_and_quarantined_data_are_staged_until_the_checkpoint(tmp_path):
    large = bytes(range(256)) * 20_000
    with open_test_store(tmp_path) as store:
        store.checkpoints.quarantine_blob("a", b"first", "why")
        store.checkpoints.stage_blobs([("a", large), ("b", b"")])
        assert (store.checkpoints.get("b"), store.quarantine.list_entries()) == (None, [])
        store.commit_checkpoint([], 0, b"{}")
    with open_test_store(tmp_path) as store:
        assert (store.checkpoints.keys(), store.checkpoints.get("a")) == (["a"], large)
        assert store.quarantine.get_item(1) == ("a", b"first")
        assert store.checkpoints.measure_size() == len(large) + len(b"first")


def test_a_failed_append_leaves_nothing_and_can_be_repeated(tmp_path):
    with open_test_store(tmp_path) as store:
        with store.database.begin_transaction() as connection:
            connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="disk is full"):
            append_payloads(store, b"x" * 100_000, state_log=b"receipt1")
        with store.database.begin_transaction() as connection:
            connection.execute("PRAGMA max_page_count = 1000")
        append_payloads(store, b"y", state_log=b"receipt2")
        assert (read_journal(store), read_state_log(store)) == ([[b"y"]], b"receipt2")


def test_the_latest_state_log_chunks_survive_a_checkpoint_and_older_ones_go(tmp_path):
    batches = [bytes([n]) * (RETENTION_BYTES // 2) for n in range(6)]
    with open_test_store(tmp_path) as store:
        for state_log in batches:
            append_payloads(store, state_log=state_log)
        store.commit_checkpoint([], store.journal.last_entry, b"{}")
    with open_test_store(tmp_path) as store:
        assert read_state_log(store) == b"".join(batches[-2:])
        assert store.database.fetch_rows("SELECT count(*) FROM source_state_log") == [(2,)]


def test_the_client_id_belongs_to_the_directory_and_the_source(tmp_path):
    def get_client_id(directory, source, configured_id=None):
        with open_test_store(tmp_path / directory) as store:
            return load_session(store.get_source_state(source), configured_id, ["#"]).client_id

    assert get_client_id("a", "s") == get_client_id("a", "s")
    assert len({get_client_id("a", "s"), get_client_id("a", "t"), get_client_id("b", "s")}) == 3
    assert get_client_id("a", "s", "mine") == "mine"


def test_each_blob_schema_is_stored_once(tmp_path):
    for schema in (b"first", b"second", b"first"):
        with open_test_store(tmp_path, schema) as store:
            schemas = store.database.list_blob_schemas()
    assert schemas == [b"first", b"second"]


def test_the_directory_is_made_private(tmp_path):
    tmp_path.chmod(0o755)
    for directory in (tmp_path, tmp_path / "new"):
        with open_test_store(directory) as store:
            append_payloads(store, b"1")
            modes = {file.stat().st_mode & 0o777 for file in directory.iterdir()}
            assert (directory.stat().st_mode & 0o777, modes) == (0o700, {0o600})


def test_the_directory_is_locked_while_it_is_open(directory):
    with (
        open_test_store(directory),
        pytest.raises(StreamerError, match="locked"),
        open_test_store(directory),
    ):
        pass


def test_a_file_is_no_directory(directory):
    with (
        pytest.raises(InputError, match="Give another --state"),
        open_test_store(directory / "state.db"),
    ):
        pass


def make_file_edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def make_sql_edit(statement):
    def corrupt_database(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return corrupt_database


CORRUPTIONS = {
    "emptied": make_file_edit(lambda _: b""),
    "text": make_file_edit(lambda _: b"not a database" * 100),
    "truncated": make_file_edit(lambda data: data[: len(data) // 2]),
    "a page zeroed": make_file_edit(lambda data: data[:8192] + bytes(8192) + data[16384:]),
    "a bit of a model": make_file_edit(lambda data: data.replace(b"weights", b"weightr", 1)),
    "a bit of the journal": make_file_edit(lambda data: data.replace(b"reading", b"readinf")),
    "another program's": make_sql_edit("PRAGMA application_id = 1"),
    "a table dropped": make_sql_edit("DROP TABLE source_state_log"),
    "unknown column": make_sql_edit("ALTER TABLE journal ADD COLUMN extra"),
    "unknown table": make_sql_edit("CREATE TABLE extra (name)"),
    "unknown metadata key": make_sql_edit("INSERT INTO metadata VALUES ('extra', 1)"),
    "schema modified": make_sql_edit("UPDATE blob_schemas SET data = x'00'"),
    "metadata deleted": make_sql_edit("DELETE FROM metadata"),
    "only the log left": lambda path: path.rename(f"{path}-wal"),
}


def check_refused_and_untouched(directory, message):
    original = {file: file.read_bytes() for file in directory.iterdir()}
    with pytest.raises(InputError, match=f"{message}.*left untouched"), open_test_store(directory):
        pass
    assert {file: file.read_bytes() for file in directory.iterdir()} == original


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupt_store_is_rejected_and_left_untouched(directory, corruption):
    CORRUPTIONS[corruption](directory / "state.db")
    check_refused_and_untouched(directory, "is damaged")


def test_a_newer_store_is_rejected_and_left_untouched(directory):
    make_sql_edit(f"PRAGMA user_version = {FORMAT + 1}")(directory / "state.db")
    check_refused_and_untouched(directory, "a newer Streamer")
