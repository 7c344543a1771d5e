-- One row for each visit, from its eyes.
CREATE VIEW patients AS
WITH visits AS (
    SELECT
        patient_id,
        taken_on,
        lone_path,
        bool_or(referred) AS referred,
        -- What is wrong with the records comes before what is wrong with the pictures.
        arg_min(reason, list_position([
            'no_patient_id', 'same_photograph', 'two_issuers', 'placeholder_id', 'disputed_image',
            'waiting_image', 'unjudged_image', 'replaced_image', 'unidentified_image'
        ], reason)) AS in_the_records,
        bool_or(eye = 'left' AND any_cleared) IS TRUE AS left_clear,
        bool_or(eye = 'right' AND any_cleared) IS TRUE AS right_clear,
        max(reason) FILTER (eye IS NOT NULL) AS in_the_fields,
        -- A failed picture of neither eye may be the field that one of them lacks.
        bool_or(eye IS NULL AND ungradable > 0)
            AND min(len(cleared_fields)) FILTER (eye IS NOT NULL)
                < max(len(cleared_fields)) FILTER (eye IS NOT NULL) AS uneven,
        max(grade) AS grade,
        max(grade) FILTER (eye = 'left') AS left_grade,
        max(grade) FILTER (eye = 'right') AS right_grade,
        max(referral_score) AS referral_score,
        sum(images)::BIGINT AS images,
        sum(ungradable)::BIGINT AS ungradable,
        sum(unjudged)::BIGINT AS unjudged,
        sum(waiting)::BIGINT AS waiting,
        min(first_model) AS first_model,
        max(last_model) AS last_model,
        max(screened_at) AS screened_at,
        max(priority) AS priority,
        coalesce(
            min(referral_reason) FILTER (referral_reason != 'other_finding'), min(referral_reason)
        ) AS referral_reason
    FROM _eyes
    GROUP BY ALL
),
explained AS (
    SELECT
        *,
        CASE
            WHEN referred THEN NULL
            WHEN in_the_records IS NOT NULL THEN in_the_records
            WHEN NOT (left_clear OR right_clear) THEN 'neither_eye_cleared'
            WHEN NOT left_clear THEN 'left_eye_not_cleared'
            WHEN NOT right_clear THEN 'right_eye_not_cleared'
            WHEN in_the_fields IS NOT NULL THEN in_the_fields
            WHEN uneven THEN 'field_not_retaken'
        END AS reason
    FROM visits
)
SELECT
    patient_id,
    taken_on,
    CASE WHEN referred THEN 'refer' WHEN reason IS NULL THEN 'clear' ELSE 'incomplete' END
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
    lone_path AS path,
    priority,
    referral_reason,
    waiting
FROM explained;
