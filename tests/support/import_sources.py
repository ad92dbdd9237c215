"""Serialization of other tools' objects to the files that the client uploads."""

from hpo_web.client.import_sources import convert_to_file


def serialize_source(source):
    with convert_to_file(source) as path:
        return path.read_bytes()
