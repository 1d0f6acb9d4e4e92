create table paid_out as
select
    payout_id, paid_in, sum(size) as size, sum(net)::bigint as net,
    min({'day': business_date, 'row_no': row_no}) as first, max(business_date) as last_date
from noted_paid_out
group by all;

-- A payout that came back has a second row under its id, which takes the money back in. Money that
-- only comes in is drawn from the bank if it has rows, and otherwise the return of a payout unknown here.
create table payouts as
with grouped as (
    select
        payout_id, paid_in, coalesce(sum(cost) filter (amount > 0), sum(cost))::bigint as cost,
        sum(amount)::bigint as moved, flatten(list(names)) as names,
        unnest(arg_min(
            {'business_date': business_date, 'row_no': row_no, 'file': file, 'line': line, 'occurred_at': occurred_at},
            (amount < 0, business_date, row_no)
        ))
    from noted_payouts
    group by payout_id, paid_in
)
select
    *, if(moved > 0 or size is not null, moved, 0) as due,
    row_number() over (order by business_date, occurred_at, payout_id, paid_in) as number
from grouped
left join paid_out using (payout_id, paid_in);

create table lines as
select
    *, row_number() over (order by business_date, occurred_at, amount, text, row_no) as number,
    len(getvariable('payers')) = 0
        or list_bool_or([contains(lower(text), payer) for payer in getvariable('payers')::text[]]) as is_from_the_channel
from noted_lines;

create view awaited as select number, business_date, paid_in, due, names from payouts;
create view offered as select number, business_date, currency, amount, text, is_from_the_channel from lines;
