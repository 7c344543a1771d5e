-- One row for each eye and visit. A visit is one patient's day, and their undated images are one
-- more. Images of no known eye share a row, and an image with no patient id has one to itself.
CREATE VIEW _eyes AS
WITH seen AS (
    SELECT
        *,
        kind = 'current' AND action = 'clear' AS cleared,
        kind = 'current' OR action = 'refer' AS counts,
        -- A row with no anatomy is taken for a view of the macula.
        coalesce(field, 'macula') AS view
    FROM _pictures WHERE patient_id IS NOT NULL OR kind != 'waiting'
),
grouped AS (
    SELECT
        patient_id,
        taken_on,
        eye,
        CASE WHEN patient_id IS NULL THEN path END AS lone_path,
        count(*) FILTER (kind = 'current') AS images,
        count(*) FILTER (kind = 'current' AND action = 'recapture') AS ungradable,
        count(*) FILTER (kind = 'current' AND action = 'unjudged') AS unjudged,
        count(*) FILTER (kind = 'waiting') AS waiting,
        bool_or(kind = 'waiting' AND reason IN ('forgotten', 'unconfirmed')) AS disputed,
        bool_or(kind = 'replaced') AS replaced,
        bool_or(conflict IS NOT NULL) AS conflicting,
        bool_or(action = 'refer') IS TRUE AS referred,
        bool_or(cleared) IS TRUE AS any_cleared,
        -- A programme's own name for a field says nothing, so there the anatomy decides.
        bool_or(cleared AND (view = 'macula' OR view NOT IN ('disc', 'other')
            AND (fovea_x IS NOT NULL OR disc_x IS NULL))) IS TRUE AS macula_cleared,
        list_distinct(list(view) FILTER (cleared)) AS cleared_fields,
        list(field) FILTER (kind = 'current' AND action = 'recapture' AND field IS NOT NULL)
            AS failed_fields,
        bool_or(kind = 'current' AND action = 'recapture' AND field IS NULL) AS failed_unknown,
        bool_or(strength = 1) IS TRUE AS by_header,
        max(grade) FILTER (counts) AS grade,
        max(referral_score) FILTER (counts) AS referral_score,
        max(priority) AS priority,
        -- By the alphabet, other_finding would come between the two that are diabetic.
        coalesce(
            min(referral_reason) FILTER (referral_reason != 'other_finding'), min(referral_reason)
        ) AS referral_reason,
        min(model) FILTER (counts AND action IN ('refer', 'clear') OR status = 'ok') AS first_model,
        max(model) FILTER (counts AND action IN ('refer', 'clear') OR status = 'ok') AS last_model,
        min(grading) FILTER (counts AND grade IS NOT NULL) AS first_grading,
        max(grading) FILTER (counts AND grade IS NOT NULL) AS last_grading,
        max(screened_at) AS screened_at
    FROM seen
    GROUP BY ALL
),
-- Files that may be this patient's, though nobody knows of which visit.
strays AS (
    SELECT DISTINCT unnest(possible_patients) AS patient_id FROM (
        SELECT possible_patients FROM images WHERE patient_id IS NULL AND action != 'clear'
        UNION ALL SELECT possible_patients FROM waiting WHERE patient_id IS NULL
        UNION ALL SELECT possible_patients FROM history
        WHERE patient_id IS NULL AND action = 'refer' AND replaced_by = 'new_content'
    )
),
-- Until its header is read, a file may belong to any visit that was on record when it was written.
unread AS (
    SELECT min(listed_at) AS since, to_timestamp(max(modified))::DATE + 1 AS until
    FROM waiting WHERE patient_id IS NULL AND NOT header_read
),
explained AS (
    SELECT
        grouped.*,
        CASE
            WHEN referred THEN NULL
            WHEN grouped.patient_id IS NULL THEN 'no_patient_id'
            WHEN conflicting THEN 'same_photograph'
            WHEN _doubtful_ids.conflict IS NOT NULL THEN _doubtful_ids.conflict
            WHEN disputed THEN 'disputed_image'
            WHEN waiting > 0 THEN 'waiting_image'
            WHEN unjudged > 0 THEN 'unjudged_image'
            WHEN replaced THEN 'replaced_image'
            WHEN strays.patient_id IS NOT NULL THEN 'unidentified_image'
            WHEN by_header AND screened_at >= since AND (grouped.taken_on > until) IS NOT TRUE
                THEN 'waiting_image'
            WHEN NOT any_cleared OR grouped.eye IS NULL THEN 'not_cleared'
            WHEN NOT macula_cleared THEN 'macula_not_cleared'
            WHEN NOT list_has_all(cleared_fields, failed_fields) THEN 'field_not_retaken'
            WHEN failed_unknown AND len(cleared_fields) < fellow.fields THEN 'field_not_retaken'
        END AS reason
    FROM grouped
    CROSS JOIN unread
    LEFT JOIN strays USING (patient_id)
    LEFT JOIN _doubtful_ids USING (patient_id)
    LEFT JOIN (
        SELECT patient_id, taken_on, max(len(cleared_fields)) AS fields FROM grouped
        WHERE eye IS NOT NULL AND len(cleared_fields) > 1 GROUP BY ALL
    ) AS fellow
        ON fellow.patient_id = grouped.patient_id
        AND fellow.taken_on IS NOT DISTINCT FROM grouped.taken_on
)
SELECT
    *,
    CASE WHEN referred THEN 'refer' WHEN reason IS NULL THEN 'clear' ELSE 'incomplete' END AS action
FROM explained;

CREATE VIEW eyes AS
SELECT
    patient_id, taken_on, eye, action, reason, grade, referral_score, priority, referral_reason,
    images, ungradable, unjudged, waiting,
    CASE WHEN first_model = last_model THEN first_model END AS model,
    screened_at,
    lone_path AS path,
    earlier.taken_on AS earlier_visit,
    earlier.grade AS earlier_grade,
    earlier.grading = grading AS comparable
FROM (
    SELECT
        *,
        CASE WHEN first_grading = last_grading THEN first_grading END AS grading,
        -- The last visit before this one at which the eye could be graded.
        CASE WHEN patient_id IS NOT NULL AND eye IS NOT NULL AND taken_on IS NOT NULL THEN
            lag(
                CASE WHEN grade IS NOT NULL THEN
                    {'taken_on': taken_on, 'grade': grade, 'grading': grading}
                END IGNORE NULLS
            ) OVER (PARTITION BY patient_id, eye ORDER BY taken_on NULLS LAST)
        END AS earlier
    FROM _eyes
);
