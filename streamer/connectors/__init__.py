"""Sources and sinks: one subpackage for each transport."""
