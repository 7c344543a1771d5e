"""A row's codes and scores in a grader's words."""

from collections.abc import Mapping
from typing import Any

GRADES = ("No retinopathy", "Mild", "Moderate", "Severe", "Proliferative")
ACTIONS = {"refer": "Refer", "recapture": "Recapture", "unjudged": "Unjudged", "clear": "Clear"}


def in_words(code: str) -> str:
    return code.replace("_", " ").capitalize()


def headline(row: Mapping[str, Any]) -> str:
    """The grade, or why there is none."""
    if row["grade"] is not None:
        words = ["Urgent"] * (row["priority"] == "urgent")
        words += [f"Grade {row['grade']}", GRADES[row["grade"]]]
        if row["referral_reason"] in ("maculopathy", "other_finding"):
            words.append(in_words(row["referral_reason"]))
        return " · ".join(words)
    return in_words(row["reason"] or "no_decision")


def explanation(row: Mapping[str, Any], threshold: float | None) -> str:
    """Why the image got its action. `threshold` is its model's, if that is at hand."""
    if row["status"] != "ok":
        return str(row["detail"])
    if row["referable"] is None:
        return "This model makes no decision, so a person has to."
    relation = "reaches" if row["referable"] else "is below"
    figure = "" if threshold is None else f" of {threshold:.3f}"
    words = f"Its referral score, {row['referral_score']:.3f}, {relation} the threshold{figure}."
    if row["referral_reason"] == "maculopathy":
        words += " Exudates lie within a disc diameter of the fovea."
    if row["referral_reason"] == "other_finding":
        words += f" It may show a serious finding that is not diabetic: {row['other_score']:.2f}."
    return words
