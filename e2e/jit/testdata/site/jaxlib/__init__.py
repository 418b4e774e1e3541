BUILD = "first"
