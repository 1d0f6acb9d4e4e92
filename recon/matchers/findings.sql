-- What an inquiry reports. `side` and `row_no` name a row of `business_date`.
create table findings (
    business_date date,
    category text,       -- none for a match
    outcome text,        -- 'not_due' is no difference until the days that it awaits are matched
    anchor text,         -- with the scope and matcher, it makes the difference's id
    kind text, subject_id text, ref_id text, local_id text, document text,
    side text, row_no integer,
    expected_state text, actual_state text,
    amount bigint, channel_amount bigint, local_amount bigint, channel_currency text, pass tinyint,
    occurred_at timestamptz,
    channel_file text, channel_line uinteger, local_date date, local_row integer, local_file text, local_line uinteger,
    awaits_from date, awaits_until date
);

create table judged_rows (business_date date, side text, row_no integer);

create macro is_off(ours, theirs) as abs(ours - theirs) > getvariable('amount_tolerance');

-- Joins and sorts are several times as fast on a number. Text is equal only where two hashes are.
create macro key_of(text) as if(text is null, null, hash(text)::uhugeint << 64 | hash(text || '#'));
