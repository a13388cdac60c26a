"""Public holidays, on which homes and businesses behave as on a Sunday."""

from datetime import date

from gridqa.domain.errors import GridqaError


def public_holidays(region: str | None, first_day: date, last_day: date) -> frozenset[date]:
    """`region` is a country code with an optional subdivision, such as `DE` or `AU-NSW`."""
    if not region:
        return frozenset()
    import holidays

    country, _, subdivision = region.upper().partition("-")
    years = range(first_day.year, last_day.year + 1)
    try:
        return frozenset(holidays.country_holidays(country, subdivision or None, years))
    except NotImplementedError as error:
        raise GridqaError(f"No holidays are known for {region!r} ({error}). Use a code like DE or AU-NSW.") from None
