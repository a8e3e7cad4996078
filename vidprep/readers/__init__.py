"""Five video readers behind one protocol, with frame samplers and crops."""
