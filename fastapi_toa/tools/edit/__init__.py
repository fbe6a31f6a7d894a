"""Edits: writes that change the fields which a model sends, and keep the rest of the record.

A PUT replaces the whole record, so a field that a model leaves out would be erased. An edit prevents that: it reads
the record with the matching GET route (the "reader"), and merges the model's fields into the record.

`fields.py` holds what is known about an edit before any call, and `schema.py` describes the tool to the model.
For a call to `PUT /pages/{id}` with the arguments `{"id": 1, "title": "New"}`:

1. `change.py` splits the arguments into the body's fields (`title`), options such as `clear`, and the rest (`id`).
2. `lock.py` waits for earlier edits of the same record.
3. `reader.py` works out the request `GET /pages/1`, and `finder.py` finds the record in the response:
   `{"id": 1, "title": "Old", "status": "live"}`. A PATCH skips this unless `body.needs_record` says otherwise.
4. `merge.py` makes the body, `{"title": "New", "status": "live"}`. `keep.py` converts each stored value, and notes
   those that cannot be sent back, such as the app's own masks (`masks.py`).
5. `body.py` refuses the call if a value would be lost, or uncovered (`uncover.py`). Otherwise it encodes the body.

`tools/bind.py` runs step 1. `tools/requests.py` runs the others and sends both requests; no module here sends any.
"""
