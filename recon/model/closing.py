"""Two people's sign-off of a period."""

from datetime import date

from recon.model.ticket import Entity


class Closing(Entity):
    scopes: tuple[str, ...]
    first_date: date
    last_date: date
    state: str

    @property
    def concerns(self) -> set[str]:
        return {key.partition("/")[0] for key in self.scopes}
