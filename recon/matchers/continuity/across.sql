-- Each account's day against the last one before it, in an unbroken run of matched days.
create table joins as
with history as (
    select
        *,
        lag(if(closing is null, null, {'day': business_date, 'closing': closing, 'file': file, 'line': line}) ignore nulls) over in_turn as closed,
        lag(if(last_sequence is null, null, {'day': business_date, 'sequence': last_sequence}) ignore nulls) over in_turn as posted
    from accounts join runs using (business_date)
    window in_turn as (partition by run, account order by business_date)
)
select
    *,
    if(
        business_date - closed.day <= getvariable('lookback_days'), opening <> closed.closing,
        opening <> 0 and not getvariable('is_sparse') and business_date - 1 in (select business_date from runs)
    ) as opens_wrong,
    -- Some ledgers number each day's postings from 1.
    business_date - posted.day <= getvariable('lookback_days') and first_sequence not in (posted.sequence + 1, 1) as skips
from history
where list_contains(getvariable('judged'), business_date) and (opens_wrong or skips);

insert into findings by name
select
    business_date, 'opening_mismatch' as category, concat(business_date, '|', account, '|opening') as anchor,
    'balance' as kind, account as subject_id, 'local' as side, row_no,
    coalesce('the closing balance of ' || closed.day, 'none, as the account is new') as expected_state, 'the opening balance' as actual_state,
    abs(opening - coalesce(closed.closing, 0)) as amount, closed.closing as channel_amount, opening as local_amount,
    closed.file as channel_file, closed.line as channel_line, file as local_file, line as local_line
from joins where opens_wrong;

insert into findings by name
select
    a.business_date + 1 as business_date, 'opening_mismatch' as category, concat(a.business_date + 1, '|', account, '|opening') as anchor,
    'balance' as kind, account as subject_id,
    concat('the closing balance of ', a.business_date) as expected_state, 'no row of the account' as actual_state,
    abs(closing) as amount, closing as channel_amount, file as channel_file, line as channel_line
from accounts a
anti join (select business_date - 1 as business_date, account from accounts) using (business_date, account)
where closing <> 0 and not getvariable('is_sparse') and list_contains(getvariable('judged'), a.business_date + 1);

-- Postings that are missing before a day's first also break its balance. The gap is the cause.
insert into findings by name
select
    j.business_date, 'sequence_gap' as category, concat(j.business_date, '|', account, '|', first_sequence, '|1') as anchor,
    'posting' as kind, account as subject_id, 'bill' as side, first_row as row_no,
    concat('sequence ', posted.sequence + 1) as expected_state, concat('sequence ', first_sequence) as actual_state,
    coalesce(f.amount, 0) as amount, f.channel_amount, f.local_amount, f.local_id, f.channel_file, f.channel_line
from joins j
left join own_findings f on (f.business_date, f.kind, f.row_no) = (j.business_date, 'posting', j.first_row)
where skips;

insert into findings from own_findings anti join (from findings) using (anchor);
