"""Limit-and-offset pagination for routes that return lists."""

from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from pydantic import BaseModel, Field, model_validator

Item = TypeVar("Item")


class PageOut(BaseModel, Generic[Item]):
    """One page of a list."""

    count: int = Field(description="The total number of items on all pages.")
    items: list[Item]


class PaginationQuery(BaseModel):
    """The query parameters that select a page."""

    limit: int = Field(100, ge=1, le=1_000)
    offset: int = Field(0, ge=0, le=10**9)

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_values(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in data.items()
            if value != "" or name not in PaginationQuery.model_fields
        }

    def paginate(self, queryset: QuerySet[Any]) -> dict[str, Any]:
        """Return the selected page of `queryset`, in the form of `PageOut`."""
        return {"count": queryset.count(), "items": list(queryset[self.offset : self.offset + self.limit])}
