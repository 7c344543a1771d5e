-- One row for each patient and day. A patient's undated images are a visit of their own, and an
-- image with no patient id is a row of its own.
WITH visits AS (
    SELECT
        patient_id,
        taken_on,
        CASE WHEN patient_id IS NULL THEN path END AS lone_path,
        count(*) AS images,
        count(*) FILTER (action = 'refer') AS referred,
        count(*) FILTER (action = 'recapture') AS ungradable,
        count(*) FILTER (action = 'unjudged') AS unjudged,
        count(*) FILTER (action = 'clear' AND eye = 'left') > 0 AS left_clear,
        count(*) FILTER (action = 'clear' AND eye = 'right') > 0 AS right_clear,
        max(grade) FILTER (eye = 'left') AS left_grade,
        max(grade) FILTER (eye = 'right') AS right_grade,
        max(grade) AS grade,
        max(referral_score) AS referral_score,
        min(model) FILTER (status = 'ok') AS first_model,
        max(model) FILTER (status = 'ok') AS last_model,
        max(screened_at) AS screened_at
    FROM images
    GROUP BY ALL
),
explained AS (
    SELECT
        *,
        CASE
            WHEN referred > 0 THEN NULL
            WHEN patient_id IS NULL THEN 'no_patient_id'
            WHEN unjudged > 0 THEN 'unjudged_image'
            WHEN NOT (left_clear OR right_clear) THEN 'neither_eye_cleared'
            WHEN NOT left_clear THEN 'left_eye_not_cleared'
            WHEN NOT right_clear THEN 'right_eye_not_cleared'
        END AS reason
    FROM visits
)
SELECT
    patient_id,
    taken_on,
    CASE WHEN referred > 0 THEN 'refer' WHEN reason IS NULL THEN 'clear' ELSE 'incomplete' END
        AS action,
    reason,
    grade,
    left_grade,
    right_grade,
    referral_score,
    images,
    ungradable,
    unjudged,
    CASE WHEN first_model = last_model THEN first_model END AS model,
    screened_at,
    lone_path AS path
FROM explained
