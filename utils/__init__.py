"""What plugs into the loop or reads its output: schedules, callbacks, run folders and plots."""
