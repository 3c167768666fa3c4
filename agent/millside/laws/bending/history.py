"""How `train` finds what a mill's derived inputs come from in a history table."""

from millside.core.law import HistoryRules, Mapped
from millside.laws.bending.features import CAMPAIGN, CHANGES, DERIVED, ERRORS, LEVEL2_ERROR, TOTALS
from millside.laws.bending.settings import MillSettings

RESULT_PARTS = ("length", "rolling_time", "gap")


def history_rules(law: MillSettings, inputs: Mapped, results: Mapped, label: str) -> HistoryRules:
    columns = _result_columns(law, inputs, results)
    sources = {label: list(ERRORS), columns["length"]: list(TOTALS["Lm"])}
    sources[columns["rolling_time"]] = list(TOTALS["Lw"])
    if law.campaign:  # without it, these would reach across roll changes
        sources[law.campaign] = [*CAMPAIGN, *ERRORS, *law.compared()]
    sources[columns["gap"]] = list(TOTALS["Lr"])

    derived = law.derived_inputs(results)
    served = [*inputs, *derived]
    helpers = [law.campaign, law.bar_number, law.gap, *law.per_stand(law.blocked), *law.per_stand(law.gain)]
    *early_thicknesses, _ = law.per_stand(law.thickness)
    beyond_the_paper = [law.target, law.level2_crown, *early_thicknesses]
    beyond_the_paper += [name for name in served if name in (*DERIVED, *derived) and name not in CAMPAIGN]
    looked_back_on = [*law.compared().values(), law.level2_crown, law.campaign, law.counter, law.pause]
    set_up = [*law.per_stand(law.preset), *law.per_stand(law.thickness), *law.per_stand(law.gain)]
    return HistoryRules(
        looked_back_on=[name for name in looked_back_on if name],
        result_columns=columns,
        sources=sources,
        campaign=law.campaign,
        counters=[law.counter, "NO"],
        pause=law.pause,
        lead_time_s=law.lead_time_s,
        trim_columns=law.per_stand("trim{}"),
        trim_inputs=[law.width, *set_up],
        not_learned={name: "it serves the law" for name in helpers if name and name not in CAMPAIGN},
        only_for_errors=[name for name in beyond_the_paper if name],
        usual_terms=[name for name in (LEVEL2_ERROR, *ERRORS, *CHANGES) if name in served],
        if_formula_fails={"formula_aim": 0},
    )


def _result_columns(law: MillSettings, inputs: Mapped, results: Mapped) -> dict[str, str]:
    # An input can have such a name and mean something else, such as the slab's length.
    taken = {rules.column or name for name, rules in inputs.items() if name != law.gap}
    columns = {}
    for part in RESULT_PARTS:
        stated = results[part].column if part in results else None
        column = stated or part
        columns[part] = f"result_{part}" if column in taken else column
    return columns
