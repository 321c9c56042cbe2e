"""The invented conditions. Their tests and treatments do not exist; their symptoms are real codes."""

from typing import NamedTuple

from prism_jobs.synth import services as s
from prism_jobs.synth.services import Episode, Service, drug, imaging, lab


class Disease(NamedTuple):
    suspicion: str
    """The diagnosis that the test is ordered for."""
    suspicion_text: str
    signal: tuple[Episode, ...]
    impact: tuple[Episode, ...]
    test: Episode
    early: Service
    late: Service


PRIMARY_VELADRIN_EXCESS = Disease(
    suspicion="E27.A4",
    suspicion_text="Suspected mineralocorticoid-axis dysregulation",
    signal=(
        (s.VISIT.because("R25.2"),),
        (s.VISIT.because("R35.1"), lab("83935", "Urine concentration").because("R35.1")),
        (lab("84132", "Serum potassium").because("E87.6"), s.BLOOD_DRAW.because("E87.6")),
        (Service("CPT-93785", "Ambulatory blood pressure monitoring", "11", s.CARDIOLOGY, "R03.0"),),
        (drug("A12BA01-628953", "potassium chloride 10 MEQ Oral Tablet", 30),),
        (s.LONG_VISIT.by(s.NEPHROLOGY).because("I15.9"),),
        (s.URGENT_VISIT.because("R00.2"), s.ECG.because("R00.2")),
        (s.VISIT.because("M62.81"), lab("83735", "Serum magnesium").because("M62.81")),
    ),
    impact=(
        (s.EMERGENCY_VISIT.because("I16.0"), s.BASIC_PANEL.because("I16.0")),
        (Service("CPT-93306", "Heart ultrasound", "22", s.CARDIOLOGY, "I51.7"),),
        (
            s.LONG_VISIT.by(s.NEPHROLOGY).because("R80.9"),
            imaging("76770", "Kidney ultrasound").because("R80.9"),
        ),
    ),
    test=(lab("82197", "Serum veladrin / regulatory-mineral ratio, quantitative"),),
    early=drug("C03DZ01-211582", "veladrostat 12.5 MG Oral Tablet"),
    late=Service("CPT-90941", "Veladrin clearance session", "65", s.DIALYSIS),
)

# Shares no code of its lead-up, test or treatment with PVE, and its test is two codes on one day.
TAVELIN_STORAGE_DISORDER = Disease(
    suspicion="E88.T2",
    suspicion_text="Suspected tavelin storage disorder",
    signal=(
        (s.VISIT.because("R20.2"),),
        (s.CONSULT.by(s.NEUROLOGY).because("G62.9"),),
        (Service("CPT-95909", "Nerve conduction study", "11", s.NEUROLOGY, "R20.0"),),
        (s.VISIT.because("R53.83"), lab("82607", "Vitamin B12 level").because("R53.83")),
        (drug("N03AX12-310431", "gabapentin 300 MG Oral Capsule", 30),),
        (lab("80076", "Liver panel").because("R74.01"),),
    ),
    impact=(
        (s.EMERGENCY_VISIT.because("R29.6"),),
        (s.LONG_VISIT.by(s.GUT).because("R16.0"), imaging("76705", "Liver ultrasound").because("R16.0")),
    ),
    test=(lab("84471", "Plasma tavelin, total"), lab("84473", "Tavelinase activity")),
    early=drug("A16AZ07-448120", "tavelustat 50 MG Oral Capsule"),
    late=Service("HCPCS-J3899", "Tavelinase infusion", "22", s.NEUROLOGY),
)
