"""The half of litshim that runs inside lit, and runs tests as litshim directs."""
