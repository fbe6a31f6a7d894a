"""What a model may see and do, whatever the wire format. `call.py` has the sequence of a call."""
