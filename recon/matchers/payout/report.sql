create macro gap(ours, theirs, currency) as if(currency = getvariable('currency'), abs(ours - coalesce(theirs, 0)), 0);

-- A payout against its rows, which may lie on any earlier day.
insert into findings by name
select
    business_date, 'payout_mismatch' as category, concat('rows|', payout_id, '|', paid_in) as anchor,
    'payout' as kind, payout_id as subject_id, 'bill' as side, row_no,
    concat('the net of its ', size, ' rows') as expected_state, 'the payout' as actual_state,
    net as channel_amount, cost as local_amount, gap(net, cost, paid_in) as amount, paid_in as channel_currency,
    occurred_at, file as channel_file, line as channel_line,
    business_date - getvariable('lookback_days')::integer as awaits_from, business_date as awaits_until
from payouts where is_off(cost, net);

-- Rows may name their payout some days before it is made.
insert into findings by name
select
    first.day as business_date, 'payout_mismatch' as category, 'not_due' as outcome,
    concat('unpaid|', payout_id, '|', paid_in) as anchor,
    'payout' as kind, payout_id as subject_id, 'bill' as side, first.row_no as row_no,
    concat('the net of its ', size, ' rows') as expected_state, 'no payout' as actual_state,
    net as channel_amount, gap(net, 0, paid_in) as amount, paid_in as channel_currency,
    first.day as awaits_from, last_date + getvariable('unpaid_days')::integer as awaits_until
from paid_out anti join payouts using (payout_id, paid_in)
where is_off(net, 0);

-- A payout against the bank.
insert into findings by name
with arrived as (
    select payout as number, min(pass) as pass, count(*) as parts, sum(amount)::bigint as deposited, arg_min(l, l.number) as deposit
    from pairs join lines l on l.number = pairs.bank_line
    group by payout
),
judged as (
    select *, case when due <> 0 and parts is null then 'missing_deposit' when is_off(due, deposited) then 'payout_mismatch' end as category
    from payouts left join arrived using (number)
)
select
    business_date, category, concat('payout|', payout_id, '|', paid_in) as anchor,
    case when category is not null then null when due = 0 then 'returned' when is_off(cost, net) then 'arrived' end as outcome,
    'payout' as kind, payout_id as subject_id, deposit.id as local_id, 'bill' as side, row_no, pass,
    if(parts is null, 'a deposit', 'the payout') as expected_state,
    case when parts is null then 'none' when parts = 1 then 'its deposit' else concat(parts, ' lines at the bank') end as actual_state,
    due as channel_amount, deposited as local_amount, gap(due, deposited, paid_in) as amount, paid_in as channel_currency,
    occurred_at, file as channel_file, line as channel_line,
    deposit.business_date as local_date, deposit.row_no as local_row, deposit.file as local_file, deposit.line as local_line,
    if(category = 'missing_deposit', business_date - 1, null) as awaits_from,
    if(category = 'missing_deposit', business_date + getvariable('window_days')::integer, null) as awaits_until
from judged;

insert into findings by name
select
    business_date, 'unexpected_deposit' as category, 'credit' as kind,
    coalesce(id, concat(business_date, ' ', lines.amount)) as subject_id,
    concat('deposit|', business_date, '|', subject_id, '|', row_number() over (partition by business_date, subject_id order by number)) as anchor,
    id as local_id, 'local' as side, row_no, 'a payout' as expected_state, 'none' as actual_state,
    gap(lines.amount, 0, currency) as amount, lines.amount as local_amount, currency as channel_currency,
    occurred_at, business_date as local_date, file as local_file, line as local_line,
    business_date - getvariable('window_days')::integer as awaits_from,
    business_date + least(1, getvariable('grace_days'))::integer as awaits_until
from lines anti join pairs on pairs.bank_line = number
where is_from_the_channel and lines.amount > 0;
