-- Every photograph that bears on a visit, once for each place where it is filed: those in `images`,
-- those that other content has pushed out of their paths, and those that are waiting.
CREATE VIEW _pictures AS
WITH current AS NOT MATERIALIZED (
    SELECT
        path, sha256, patient_id, taken_on, eye, field, patient_issuer, possible_patients,
        action, status, reason, grade, referral_score, priority, referral_reason,
        fovea_x, disc_x, model, coalesce(grading, model) AS grading, screened_at,
        -- A header's id yields to what a person said of the same content.
        CASE WHEN patient_id IS NULL THEN 0 WHEN said_by.patient_id = 'file' THEN 1 ELSE 2 END
            AS strength,
        said_by.eye AS eye_said_by,
        -- Many files are alike in holding no picture.
        CASE WHEN status != 'error' THEN sha256 END AS content
    FROM images
),
repeated AS MATERIALIZED (
    SELECT hash(sha256) AS key FROM images WHERE status != 'error' AND sha256 IS NOT NULL
    GROUP BY ALL HAVING count(*) > 1
),
copies AS MATERIALIZED (
    FROM current SEMI JOIN repeated ON hash(content) = key
),
-- A copy that leaves something open, or has it from a header, takes what the others say.
placed AS (
    SELECT * REPLACE (
        coalesce(taken_on, min(taken_on) OVER same) AS taken_on,
        coalesce(
            CASE WHEN eye_said_by IS DISTINCT FROM 'file' THEN eye END,
            min(eye) FILTER (eye_said_by IS DISTINCT FROM 'file') OVER same,
            eye
        ) AS eye
    )
    FROM (FROM copies QUALIFY strength = max(strength) OVER (PARTITION BY content))
    WINDOW same AS (PARTITION BY content, patient_id)
),
-- Models may differ about one photograph, and then the graver word counts.
verdicts AS (
    FROM copies QUALIFY 1 = row_number() OVER (
        PARTITION BY content ORDER BY action = 'refer' DESC, screened_at DESC, path
    )
),
once AS (
    SELECT
        verdicts.* REPLACE (
            place.path AS path, place.patient_id AS patient_id, place.taken_on AS taken_on,
            place.eye AS eye, place.field AS field, place.strength AS strength,
            place.possible_patients AS possible_patients
        ),
        CASE WHEN count(*) OVER (PARTITION BY content) > 1 THEN 'same_photograph' END AS conflict
    FROM (
        FROM placed QUALIFY 1 = row_number() OVER (
            PARTITION BY content, patient_id, taken_on, eye ORDER BY possible_patients, path
        )
    ) AS place JOIN verdicts USING (content)
),
pushed_out AS (
    SELECT
        path, sha256, patient_id, taken_on, eye, field, possible_patients, action, reason, grade,
        referral_score, priority, referral_reason, model, coalesce(grading, model) AS grading,
        screened_at
    FROM history WHERE replaced_by IN ('new_content', 'loss') OR replaced_by IS NULL
    -- Format 1 did not say why a row left, so of its rows only the referrals count.
    QUALIFY (replaced_by IS NOT NULL OR action = 'refer') AND 1 = row_number() OVER (
        PARTITION BY coalesce(sha256, path), patient_id, taken_on, eye ORDER BY screened_at DESC
    )
),
replaced AS (
    FROM pushed_out AS old
    -- Unless the photograph is back, or a new picture of that eye has taken a harmless one's place.
    WHERE NOT EXISTS (
        FROM current WHERE current.sha256 = old.sha256 AND current.reason IS DISTINCT FROM 'lost'
            AND (current.patient_id = old.patient_id OR old.patient_id IS NULL OR current.path = old.path)
    ) AND (action = 'refer' OR patient_id IS NOT NULL AND NOT EXISTS (
        FROM current WHERE current.path = old.path AND current.patient_id = old.patient_id
            AND current.taken_on IS NOT DISTINCT FROM old.taken_on
            AND (current.eye = old.eye OR old.eye IS NULL)
            AND (current.field != old.field) IS NOT TRUE
    ))
)
SELECT *, 'current' AS kind FROM (
    FROM current ANTI JOIN repeated ON hash(content) = key
    UNION ALL BY NAME FROM once
)
UNION ALL BY NAME
SELECT *, 'replaced' AS kind FROM replaced
UNION ALL BY NAME
SELECT path, patient_id, taken_on, eye, possible_patients, why AS reason, 'waiting' AS kind
FROM waiting WHERE patient_id IS NOT NULL OR possible_patients IS NOT NULL
UNION ALL BY NAME
-- The row of a file that is being replaced holds its own visit back too.
SELECT path, old.patient_id, old.taken_on, old.eye, why AS reason, 'waiting' AS kind
FROM waiting JOIN images AS old USING (path)
WHERE old.patient_id IS NOT NULL AND (old.patient_id, old.taken_on, old.eye)
    IS DISTINCT FROM (waiting.patient_id, waiting.taken_on, waiting.eye);

-- Format 1 took all of these for ids. A programme may number its patients from 0, though.
CREATE MACRO _is_nobody(id, said_by) AS
regexp_full_match(lower(id), _placeholders())
AND (said_by.patient_id = 'file' OR lower(id) IN ('unknown', 'anonymous', 'na', 'null', 'none'));

-- Ids under which the headers of strangers may have met.
CREATE VIEW _doubtful_ids AS
SELECT
    patient_id,
    CASE WHEN min(patient_issuer) < max(patient_issuer) THEN 'two_issuers' ELSE 'placeholder_id' END
        AS conflict
FROM images
WHERE said_by.patient_id = 'file' AND patient_issuer IS NOT NULL OR _is_nobody(patient_id, said_by)
GROUP BY patient_id
HAVING conflict = 'two_issuers' OR bool_or(_is_nobody(patient_id, said_by));

CREATE VIEW conflicts AS
SELECT conflict, patient_id, taken_on, eye, path, sha256 FROM _pictures WHERE conflict IS NOT NULL
UNION ALL
SELECT conflict, patient_id, taken_on, eye, path, sha256
FROM images JOIN _doubtful_ids USING (patient_id)
UNION ALL
SELECT 'disputed_image', patient_id, taken_on, eye, CASE WHEN '/' IN path THEN path END, NULL
FROM _pictures WHERE kind = 'waiting' AND reason IN ('forgotten', 'unconfirmed')
UNION ALL
SELECT 'replaced_referral', patient_id, taken_on, eye, path, sha256
FROM _pictures WHERE kind = 'replaced' AND action = 'refer';
