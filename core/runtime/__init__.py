"""The process and its machine: the import hook, the environment, cards and sessions."""
