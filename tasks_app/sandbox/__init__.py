"""The demo: a real HTTP provider on loopback, and a stream of tasks sent to it through the real engine."""
