-- A field that either side leaves empty is not compared.
create macro differs(ours, theirs) as coalesce(ours <> theirs, false);

create macro far_apart(ours, theirs) as
    coalesce(abs(epoch_us(ours) - epoch_us(theirs)) > getvariable('time_tolerance_us'), false);

create macro tolerable(remainder) as abs(remainder) <= getvariable('amount_tolerance');

create macro is_totalled(kind) as list_contains(getvariable('totalled'), kind);

-- What a decision knows a row by.
create macro content(kind, id, order_id, channel_txn_id, amount) as
    to_json([kind::text, id, order_id, channel_txn_id, amount::text])::text;

create table billed_refunds (decision_id text);
