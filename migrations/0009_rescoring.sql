-- Runs whose traces were scored by earlier formulas. They are scored again when the store is opened.
ALTER TABLE runs ADD COLUMN needs_rescoring BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET needs_rescoring = 1 WHERE provenance IS NOT NULL;
