-- A subject that one side lacks has nothing there.
insert into findings by name
with totals as (
    select subject, count(*) as size, sum(closing) as closing, min({'row_no': row_no, 'file': file, 'line': line}) as first
    from general group by subject
),
sums as (
    select subject, count(*) as size, count(*) - count(distinct hash(account)) as repeats, sum(closing) as closing, min(row_no) as row_no
    from balances group by subject
),
off as (
    select subject, t.closing as total, s.closing as summed, t.size as totals, s.size as accounts, repeats, t.first, s.row_no
    from totals t full join sums s using (subject)
    where is_off(coalesce(t.closing, 0), coalesce(s.closing, 0)) or repeats > 0
)
select
    getvariable('day') as business_date, 'ledger_mismatch' as category, 'balance' as kind,
    concat(getvariable('day'), '|', off.subject) as anchor, off.subject as subject_id,
    if(total is null, 'local', 'bill') as side, coalesce(first.row_no, off.row_no) as row_no,
    case totals when 1 then 'its total' else concat(coalesce(totals, 0), ' totals') end as expected_state,
    concat('the sum of ', coalesce(accounts, 0), ' accounts', ', of which ' || nullif(repeats, 0) || ' repeated') as actual_state,
    abs(coalesce(total, 0) - coalesce(summed, 0)) as amount, total as channel_amount, summed as local_amount,
    first.file as channel_file, first.line as channel_line, b.file as local_file, b.line as local_line
from off
left join (from balances where row_no in (select row_no from off)) b using (row_no);
