"""Other people's real servers, which the tests start on loopback."""
