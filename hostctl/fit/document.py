"""What `hostctl fit --json` prints. This format is public."""

from hostctl.agent.messages.codec import Json
from hostctl.check.rules.findings import Finding
from hostctl.engines.memory.estimate import PARTS, Need
from hostctl.fit.placement import Fit, Placement


def fit_document(fit: Fit) -> Json:
    estimate = fit.estimate
    evidence = fit.service.evidence
    measured = None
    if evidence.measured_mib:
        measured = {"mib": evidence.measured_mib, "time": evidence.measured_at, "current": evidence.is_current}
    return {
        "service": fit.service.label if fit.service.host else None,
        "context": estimate.context,
        "request_context": estimate.request_context or estimate.context,
        "need": _need(estimate.need),
        "host_mib": round(estimate.host_mib),
        "measured": measured,
        "placements": [_placement(placement) for placement in fit.placements],
        "assumptions": list(estimate.assumptions),
        "unknown": list(estimate.gaps),
        "doubts": list(estimate.doubts),
        "findings": [_finding(finding) for finding in fit.findings],
    }


def _need(need: Need) -> Json:
    figures = {part: need.part(part) for part in PARTS} | {"total": need.total}
    return {f"{name}_mib": None if mib is None else round(mib, 2) for name, mib in figures.items()}


def _placement(placement: Placement) -> Json:
    by_gpu = {}
    for gpu, claims, on_gpu in zip(placement.gpus, placement.claims, placement.estimate.per_gpu, strict=True):
        by_gpu[gpu.name] = {"claims_mib": claims, "need": _need(on_gpu.need)}
    return {
        "host": placement.host,
        "gpus": [gpu.name for gpu in placement.gpus],
        "claims_mib": None if None in placement.claims else max(mib or 0 for mib in placement.claims),
        "must_stop": list(placement.must_stop),
        "verdict": placement.verdict,
        "cpu_share": round(placement.estimate.cpu_share, 3),
        "own": placement.is_own,
        "basis": placement.basis,
        "longest_context": placement.longest_context,
        "notes": list(placement.notes),
        "by_gpu": by_gpu,
    }


def _finding(finding: Finding) -> Json:
    return {"code": finding.code, "severity": finding.severity, "message": finding.message, "fix": finding.fix}
