"""What rexdet's HTTP servers share: a site to listen on, its guard and limits, and its answers."""
