"""Video readers behind one protocol, and the samplers that say which frames to read."""
