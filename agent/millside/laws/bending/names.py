"""The names of the inputs that a mill's agent can derive. One that is mapped to a tag is read instead."""

SPANS = (1, 2, 4, 8, 15)
TOTALS = {total: tuple(f"{total}{span}" for span in ("", *SPANS)) for total in ("Lm", "Lw", "Lr")}
CAMPAIGN = ("NO", *TOTALS["Lm"], *TOTALS["Lw"], *TOTALS["Lr"])
ERRORS = ("last_error", "smoothed_error")
CHANGES = ("d_width", "d_thickness", "d_carbon", "d_target")
LEVEL2_ERROR = "level2_error"

DERIVED = (*CAMPAIGN, *ERRORS, *CHANGES, LEVEL2_ERROR)
