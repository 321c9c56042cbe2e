"""What can be billed in the synthetic world. CPT, ATC and NUCC descriptions here are PRISM's own short labels."""

from typing import NamedTuple

FAMILY, INTERNAL, NURSE, LAB = "207Q00000X", "207R00000X", "363LF0000X", "291U00000X"
CARDIOLOGY, ENDOCRINOLOGY, NEPHROLOGY, LUNGS = "207RC0000X", "207RE0101X", "207RN0300X", "207RP1001X"
EMERGENCY, RADIOLOGY, PHARMACY, DIALYSIS = "207P00000X", "2085R0202X", "3336C0003X", "261QE0700X"
BONES, THERAPY, PSYCHIATRY, GUT = "207X00000X", "225100000X", "2084P0800X", "207RG0100X"
NEUROLOGY, EYES = "2084N0400X", "152W00000X"

PROVIDERS = {
    FAMILY: "Family Medicine",
    INTERNAL: "Internal Medicine",
    NURSE: "Family nurse practitioner",
    LAB: "Clinical laboratory",
    CARDIOLOGY: "Cardiology",
    ENDOCRINOLOGY: "Endocrinology",
    NEPHROLOGY: "Nephrology",
    LUNGS: "Pulmonology",
    EMERGENCY: "Emergency medicine",
    RADIOLOGY: "Radiology",
    PHARMACY: "Retail pharmacy",
    DIALYSIS: "Kidney treatment center",
    BONES: "Orthopedics",
    THERAPY: "Physical therapy",
    PSYCHIATRY: "Psychiatry",
    GUT: "Gastroenterology",
    NEUROLOGY: "Neurology",
    EYES: "Optometry",
}


class Service(NamedTuple):
    """A line of a claim. Where `place` or `taxonomy` is None, the patient's region and doctor decide it."""

    code: str
    description: str
    place: str | None = None
    taxonomy: str | None = None
    diagnoses: str = ""
    days_supply: int | None = None

    def because(self, diagnoses: str) -> "Service":
        return self._replace(diagnoses=diagnoses)

    def by(self, taxonomy: str) -> "Service":
        return self._replace(place="11", taxonomy=taxonomy)


Episode = tuple[Service, ...]
"""The lines of one day."""


def lab(code: str, description: str) -> Service:
    return Service(f"CPT-{code}", description, None, LAB)


def drug(code: str, description: str, days_supply: int = 90) -> Service:
    return Service(f"ATC-{code}", description, "01", PHARMACY, days_supply=days_supply)


def imaging(code: str, description: str) -> Service:
    return Service(f"CPT-{code}", description, "22", RADIOLOGY)


VISIT = Service("CPT-99213", "Office visit, short")
LONG_VISIT = Service("CPT-99214", "Office visit, extended")
CONSULT = Service("CPT-99204", "First visit with a doctor")
CHECKUP = Service("CPT-99396", "Preventive checkup")
EMERGENCY_VISIT = Service("CPT-99284", "Emergency room care", "23", EMERGENCY)
URGENT_VISIT = VISIT._replace(place="20", taxonomy=NURSE)
BLOOD_DRAW = lab("36415", "Blood draw")
BASIC_PANEL = lab("80048", "Basic chemistry panel")
FULL_PANEL = lab("80053", "Full chemistry panel")
BLOOD_COUNT = lab("85025", "Blood cell count")
LIPIDS = lab("80061", "Cholesterol panel")
ECG = Service("CPT-93000", "Resting heart tracing")
CHEST_XRAY = imaging("71046", "Chest X-ray")
