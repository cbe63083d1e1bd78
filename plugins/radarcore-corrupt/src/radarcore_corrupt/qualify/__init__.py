"""Requirements, their verdicts, and regressions between runs."""
