-- How a source's values become PRISM's. Each parser gives NULL for a value that it cannot read.

CREATE MACRO dotted(value, digits) AS
    CASE WHEN length(value) > digits THEN value[:digits] || '.' || value[digits + 1:] ELSE value END;

CREATE MACRO plain_code(value) AS nullif(regexp_replace(upper(value), '[^A-Z0-9]', '', 'g'), '');

CREATE MACRO icd10(value) AS 'ICD-' || dotted(plain_code(value), 3);

CREATE MACRO icd9(value) AS
    'ICD9-' || dotted(plain_code(value), CASE WHEN upper(value) LIKE 'E%' THEN 4 ELSE 3 END);

CREATE MACRO icd9_procedure(value) AS 'PCS9-' || dotted(plain_code(value), 2);

-- Spreadsheets drop leading zeros. Codes of a fixed width get them back.
CREATE MACRO zero_padded(value, width) AS
    CASE WHEN regexp_full_match(value, '\d+') AND length(value) < width THEN lpad(value, width, '0') ELSE value END;

-- A modifier, as in 82197-26, says how a service was given and not which.
CREATE MACRO billed_code(value) AS
    CASE WHEN regexp_full_match(value, '[A-Za-z0-9]+(\.0+|([- :][A-Za-z0-9]{2})*)')
    THEN upper(regexp_extract(value, '^[A-Za-z0-9]+')) END;

-- Level II codes start with a letter. The rest of HCPCS is CPT.
CREATE MACRO hcpcs(value) AS CASE WHEN plain_code(value) >= 'A' THEN 'HCPCS-' ELSE 'CPT-' END
    || zero_padded(coalesce(billed_code(value), plain_code(value)), 5);

CREATE MACRO ndc(value) AS 'NDC-' || CASE
    WHEN regexp_full_match(value, '\d{4,5}-\d{3,4}-\d{1,2}')
    THEN lpad(split_part(value, '-', 1), 5, '0') || lpad(split_part(value, '-', 2), 4, '0')
        || lpad(split_part(value, '-', 3), 2, '0')
    ELSE zero_padded(plain_code(value), 11) END;

CREATE MACRO place(value) AS
    'POS-' || zero_padded(plain_code(regexp_replace(value, '(?i)^POS-|\.0+$', '', 'g')), 2);

CREATE MACRO taxonomy(value) AS 'NUCC-' || plain_code(regexp_replace(value, '(?i)^NUCC-', ''));

-- A code that carries its system, as in the native layout.
CREATE MACRO prefixed(value) AS CASE split_part(upper(value), '-', 1)
    WHEN 'ICD' THEN icd10(value[5:])
    WHEN 'ICD9' THEN icd9(value[6:])
    WHEN 'NDC' THEN ndc(value[5:])
    WHEN 'PCS9' THEN icd9_procedure(value[6:])
    WHEN 'CPT' THEN 'CPT-' || billed_code(value[5:])
    WHEN 'HCPCS' THEN 'HCPCS-' || billed_code(value[7:])
    WHEN 'POS' THEN place(value)
    ELSE CASE WHEN regexp_full_match(upper(value), getvariable('code_pattern')) THEN upper(value) END END;

-- A bare code must have the form of ICD-10-CM, so that a name or a date in a shifted column is never taken for one.
CREATE MACRO diagnosis(value) AS CASE
    WHEN regexp_full_match(value, '(?i)([A-Z]\d[A-Z0-9]|QA\d)\.?[A-Z0-9]{0,4}') THEN icd10(value)
    WHEN regexp_full_match(value, '(?i)ICD-[A-Z0-9.]{1,20}') THEN icd10(value[5:])
    WHEN regexp_full_match(value, '(?i)ICD9-[A-Z0-9.]{1,20}') THEN icd9(value[6:]) END;

-- Diagnoses in the source's order, each once.
CREATE MACRO joined(codes) AS nullif(array_to_string(
    list_filter(codes, lambda code, at_index: code IS NOT NULL AND list_position(codes, code) = at_index), ';'), '');

CREATE MACRO sex(value) AS CASE
    WHEN lower(value) IN ('female', 'f', '2') THEN 'female'
    WHEN lower(value) IN ('male', 'm', '1') THEN 'male'
    WHEN lower(value) IN ('unknown', 'other', 'u', 'o', 'x', '0') THEN '' END;

CREATE MACRO birth_year(value) AS
    CASE WHEN regexp_full_match(value, '(18|19|20)\d\d(\.0+)?') THEN value[:4]::INTEGER END;

-- A range gives its first day. `slashed` is the format of 03/04/2024.
CREATE MACRO calendar_day(value, slashed) AS CASE
    WHEN regexp_matches(value, '^\d{4}[-/.]\d\d?[-/.]\d\d?($|[ T/-])')
    THEN try_cast(translate(regexp_extract(value, '^\d+.\d+.\d+'), './', '--') AS DATE)
    WHEN regexp_full_match(value, '\d{8}(\.0+| ?- ?\d{8})?') THEN try_strptime(value[:8], '%Y%m%d')::DATE
    WHEN regexp_matches(value, '^\d\d?[-/.]\d\d?[-/.]\d{4}($|[ -])')
    THEN try_strptime(translate(regexp_extract(value, '^\d+.\d+.\d+'), '-.', '//'), slashed)::DATE
    ELSE try_strptime(
        translate(regexp_extract(value, '^(\d\d?[- ]?[A-Za-z]+[- ]?|[A-Za-z]+ \d\d?,? )\d{4}\b'), '-,', ' '),
        ['%d %b %Y', '%d %B %Y', '%d%b%Y', '%b %d %Y', '%B %d %Y'])::DATE END;

CREATE MACRO time_of_day(value) AS coalesce(
    try_cast(regexp_extract(value, '[ T](\d\d?:[\d:.]+)Z?$', 1) AS TIME),
    try_strptime(regexp_extract(upper(value), ' (\d\d?:[\d:]+ [AP]M)$', 1), ['%I:%M:%S %p', '%I:%M %p'])::TIME);

-- As text, so that 90, 90.0 and 90.000 are one cell.
CREATE MACRO amount(value) AS regexp_replace(try_cast(value AS DECIMAL(18, 4))::VARCHAR, '\.?0*$', '');

-- As a ledger or a spreadsheet writes a number: (30), 30-, 1,200.5 or 2,5. 1,200 could be either.
CREATE MACRO unpunctuated(value) AS CASE
    WHEN ',' NOT IN value THEN value
    WHEN regexp_full_match(value, '-?\d{1,3}(,\d{3})+\.\d+') THEN replace(value, ',', '')
    WHEN regexp_full_match(value, '-?(\d+,(\d\d?|\d{4,})|0,\d+)') THEN replace(value, ',', '.') END;
CREATE MACRO written_amount(value) AS
    amount(unpunctuated(regexp_replace(value, '^(?:\((.*)\)|(.*)-|−(.*))$', '-\1\2\3')));

CREATE MACRO identifier(value) AS
    CASE WHEN NOT regexp_full_match(value, '\d([.,]\d+)?[Ee]\+\d+') THEN value END;

CREATE MACRO provenance(value) AS
    CASE WHEN lower(value) IN ('clinician', 'device', 'self', 'machine') THEN lower(value) END;

CREATE MACRO takes_back(adjustment, quantity) AS coalesce(adjustment = 'void' OR quantity LIKE '-%', false);

-- A description may not end a cell, a row or a diagnosis.
CREATE MACRO inert(value) AS nullif(trim(
    regexp_replace(replace(replace(value, '|', '/'), ';', '; '), '[\s\p{Cc}\p{Cf}\p{Z}]+', ' ', 'g')), '');

-- Three independent, stable draws for each patient: their pool, and whether they are in its gate slice or the reserve.
CREATE MACRO pool_draw(patient_id) AS ('0x' || sha256(patient_id)[1:15])::BIGINT;
CREATE MACRO gate_draw(patient_id) AS ('0x' || sha256(patient_id)[17:24])::BIGINT / 4294967296;
CREATE MACRO reserve_draw(patient_id) AS ('0x' || sha256(patient_id)[25:32])::BIGINT / 4294967296;

-- A code of a system that the source names apart from it.
CREATE MACRO in_system(system, value) AS CASE system
    WHEN 'HCPCS' THEN hcpcs(value)
    WHEN 'NDC' THEN ndc(value)
    WHEN 'ICD' THEN icd10(value)
    WHEN 'ICD9' THEN icd9(value)
    WHEN 'PCS9' THEN icd9_procedure(value)
    ELSE system || '-' || plain_code(value) END;

-- The systems of billing codes, from their names in OHDSI's vocabulary.
CREATE MACRO system_of(vocabulary) AS CASE replace(upper(vocabulary), '-', '')
    WHEN 'CPT4' THEN 'HCPCS' WHEN 'CPT' THEN 'HCPCS' WHEN 'HCPCS' THEN 'HCPCS' WHEN 'CDT' THEN 'HCPCS'
    WHEN 'NDC' THEN 'NDC'
    WHEN 'ICD10CM' THEN 'ICD' WHEN 'ICD10' THEN 'ICD' WHEN 'ICD9CM' THEN 'ICD9'
    WHEN 'ICD10PCS' THEN 'PCS' WHEN 'ICD9PROC' THEN 'PCS9' END;

-- For a diagnosis that nothing labels. Only E and V codes are in both revisions, and those go by the date.
CREATE MACRO is_icd9(value, day) AS
    value[1] < 'A' OR (upper(value[1]) IN ('E', 'V') AND day < DATE '2015-10-01');

-- The last digit of a type of bill, or X12's claim frequency.
CREATE MACRO adjustment_of(frequency) AS CASE WHEN frequency = '8' THEN 'void'
    WHEN frequency IN ('7', 'F', 'G', 'H', 'I', 'J', 'K', 'M', 'P', 'Q') THEN 'replacement' END;

-- From codes that are already plain, joined by semicolons.
CREATE MACRO diagnoses_of(written, in_icd9) AS joined(list_transform(string_split(written, ';'), lambda code: CASE
    WHEN code = '' THEN NULL
    WHEN in_icd9 THEN 'ICD9-' || dotted(code, CASE WHEN code[1] = 'E' THEN 4 ELSE 3 END)
    ELSE 'ICD-' || dotted(code, 3) END));
