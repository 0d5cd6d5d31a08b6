"""Results for people: the terminal table, figures and the HTML page."""
