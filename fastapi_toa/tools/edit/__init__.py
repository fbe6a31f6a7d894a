"""Edits: writes that change the fields which a model gives, and keep the rest of the record.

`fields` and `schema` describe an edit's tool. On a call, `change` reads the arguments, `reader` says how to read the
record, `merge` and `body` make the request's body, and `lock` keeps edits of one record apart. No module here sends a
request: `tools/requests.py` does.
"""
