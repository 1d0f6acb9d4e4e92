create table books as
select
    key_of(account) as key, any_value(account) as account, count(*) as size,
    unnest(min({'row_no': row_no, 'opening': opening, 'closing': closing, 'file': file, 'line': line}))
from balances
group by key;

-- Only an account's first and last posting, and those that do not follow from the one before.
-- `drift` is how far the balance has moved by something other than its posting.
create table notable as
with ordered as (
    select
        key, row_no, sequence, amount, closing,
        lag(sequence) over in_turn as sequence_before,
        lag(closing) over in_turn as closing_before,
        lead(sequence) over in_turn is null as is_last
    from (select key_of(account) as key, row_no, sequence, amount, closing from postings)
    window in_turn as (partition by key order by sequence, row_no)
)
select o.*, o.closing - amount - coalesce(closing_before, b.opening) as drift
from (
    from ordered
    where is_last or sequence_before is null or sequence <> sequence_before + 1 or closing <> closing_before + amount
) o
left join books b using (key);

create table ends as
select
    key, min(sequence) as first_sequence, max(sequence) as last_sequence,
    any_value(row_no) filter (sequence_before is null) as first_row,
    any_value(closing) filter (is_last) as last_balance, any_value(drift) filter (is_last) as last_drift
from notable
group by key;

create table faults as
with broken as (
    select *, sequence <> sequence_before + 1 as is_gap
    from notable where drift <> 0 or sequence <> sequence_before + 1
),
-- One balance that was edited breaks its own row and the next by opposite amounts. That is one fault.
echoing as (
    select *, coalesce(
        lag(sequence) over in_turn = sequence_before and lag(drift) over in_turn = -drift
        and is_gap is not true and lag(is_gap) over in_turn is not true, false
    ) as undoes
    from broken
    window in_turn as (partition by key order by sequence, row_no)
),
runs as (
    select *, count(*) filter (not undoes) over (partition by key order by sequence, row_no) as run from echoing
)
from runs qualify row_number() over (partition by key, run order by sequence, row_no) % 2 = 1;

insert into findings by name
select
    getvariable('day') as business_date, if(is_gap, 'sequence_gap', 'balance_break') as category,
    concat(getvariable('day'), '|', account, '|', f.sequence, '|', row_number() over (
        partition by key, f.sequence order by p.id, f.amount, f.closing
    )) as anchor,
    'posting' as kind, account as subject_id, p.id as local_id, 'bill' as side, row_no,
    if(is_gap, concat('sequence ', sequence_before + 1), 'the balance before, plus the amount') as expected_state,
    concat(if(is_gap, 'sequence ', 'the balance at sequence '), f.sequence) as actual_state,
    abs(drift) as amount, f.closing - drift as channel_amount, f.closing as local_amount,
    occurred_at, file as channel_file, line as channel_line
from faults f
join (from postings where row_no in (select row_no from faults)) p using (row_no);

create table unbooked as
select key, account, file, line
from (from ends anti join books using (key)) e
join (from postings where row_no in (select first_row from ends anti join books using (key))) p on p.row_no = e.first_row;

insert into findings by name
select
    getvariable('day') as business_date, 'balance_break' as category, 'balance' as kind,
    concat(getvariable('day'), '|', subject_id, '|closing') as anchor, *
from (
    select
        account as subject_id, 'local' as side, row_no,
        'the opening balance, plus the postings' as expected_state,
        if(size > 1, concat(size, ' rows of balances'), 'the closing balance') as actual_state,
        coalesce(last_balance, opening) as channel_amount, closing as local_amount,
        abs(closing - channel_amount) as amount, file as local_file, line as local_line
    from books left join ends using (key)
    -- A closing balance that undoes the last row's drift is right, and that row has its finding.
    where size > 1 or closing not in (coalesce(last_balance, opening), coalesce(last_balance - last_drift, opening))
    union all by name
    select
        account as subject_id, 'bill' as side, first_row as row_no,
        'a row of balances' as expected_state, 'postings without one' as actual_state,
        last_balance as channel_amount, abs(last_balance) as amount, file as channel_file, line as channel_line
    from unbooked join ends using (key)
);

create view accounts as
select
    getvariable('day') as business_date, coalesce(b.account, u.account) as account,
    b.row_no, opening, closing, b.file, b.line, first_row, first_sequence, last_sequence
from books b
full join ends using (key)
left join unbooked u using (key);
