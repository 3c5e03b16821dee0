"""What a model says about itself."""

from __future__ import annotations

import dataclasses

from . import _abi
from ._library import to_text


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def to_metadata(metadata: _abi.Metadata) -> ModelMetadata:
    return ModelMetadata(
        producer_name=to_text(metadata.producer_name),
        domain=to_text(metadata.domain),
        description=to_text(metadata.doc_string),
        graph_name=to_text(metadata.graph_name),
        graph_description=to_text(metadata.graph_doc_string),
        version=metadata.model_version,
        custom_metadata_map={
            to_text(entry.key): to_text(entry.value)
            for entry in metadata.properties[: metadata.property_count]
        },
    )
