"""The cells of a result, for the terminal and for the manual."""

from programs import Record

HEADINGS = ("Row", "Keel", "Peer", "Unit", "Ratio", "Target", "Peer is", "Notes")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def met(result: Record) -> bool:
    if "limit" in result:
        return bool(result["keel"] <= result["limit"])
    return bool(result["ratio"] >= result.get("target", 0))


def cells(result: Record) -> tuple[str, ...]:
    target = ""
    if "target" in result:
        target = f"{result['target']:g}"
    if "limit" in result:
        target = f"Keel ≤ {result['limit']:g}"
    notes = [
        f"{title} {number(result[f'keel_{key}'])} against {number(result[f'peer_{key}'])} ns/update"
        for key, title in (("cpu", "CPU"), ("writer", "writer"))
        if f"keel_{key}" in result
    ]
    notes += [
        f"{other['name']}: {number(other['value'])}, ratio {number(other['ratio'])}"
        for other in result.get("beside", ())
    ]
    return (
        result["name"],
        number(result["keel"]),
        number(result["peer"]),
        result["unit"],
        number(result["ratio"]),
        target if met(result) else f"{target}, missed",
        result["peer_name"],
        "; ".join(notes),
    )


def terminal_line(row: tuple[str, ...]) -> str:
    return "{:<19}{:>8}{:>8}  {:<14}{:>6}  {:<21}{:<28}{}".format(*row).rstrip()
