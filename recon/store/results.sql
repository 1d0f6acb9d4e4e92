-- The files that hold a day, as empty tables. They stand in wherever there are no files yet.

create table no_entries (
    file text, line uinteger, kind text, status text,
    id text, order_id text, refund_id text, channel_txn_id text, alias_id text, sub_account text,
    currency text, amount bigint, fee bigint, order_amount bigint,
    settled_amount bigint, settled_currency text, fee_currency text, occurred_at timestamptz,
    ref_id text, method text, contract_fee bigint, memo text, state text,
    account text, subject text, sequence bigint, opening bigint, closing bigint
);

-- Clean pairs within a day. One stands unless its rows have rulings.
create table no_twins (channel_row integer, local_row integer, pass tinyint);

-- Every other outcome: a pair, a group or a single row, on the day of its first bill row.
create table no_cases (
    business_date date,
    case_no integer,     -- see case_no() below
    lone boolean,        -- its rows share a key with no other row, so they have no rulings
    version integer,
    outcome text,
    pass tinyint,
    category text,
    state text,
    difference_id text,
    kind text,
    order_id text,
    refund_id text,
    channel_txn_id text,
    alias_id text,
    local_id text,
    local_order_id text, -- these two only where the bill has another
    local_txn_id text,
    local_status text,
    channel_rows integer, local_rows integer,
    channel_amount bigint, local_amount bigint,
    channel_fee bigint, local_fee bigint,
    channel_currency text, local_currency text,
    amount bigint,       -- the money in question, never negative
    occurred_at timestamptz,
    channel_file text, channel_line uinteger,
    local_date date, local_row integer, local_file text, local_line uinteger,
    cleared_on date,
    superseded_by text,
    contract_fee bigint,
    other_scope text,
    -- The rest are of the matchers whose cases are findings about a subject.
    anchor text, subject_id text, ref_id text, document text,
    expected_state text, actual_state text,
    side text, row_no integer,
    awaits_from date, awaits_until date
);

-- The case of each row that went through the passes, on the row's own day.
create table no_rulings (
    business_date date, side text, row_no integer, was_twin boolean,
    kind text, id text, order_id text, channel_txn_id text, alias_id text, amount bigint,
    case_date date, case_no integer
);

-- How one side of a day differs from its version before.
create table no_changes (
    version integer, side text, change text, fields text,
    kind text, id text, order_id text, channel_txn_id text,
    old_amount bigint, new_amount bigint, old_currency text, new_currency text,
    old_file text, old_line uinteger, new_file text, new_line uinteger,
    old_order_id text, old_state text, new_state text
);

-- A case is numbered after its first row: from 0 up on the bill, from -1 down on the local side.
create macro case_no(side, row_no) as if(side = 'bill', row_no, -1 - row_no);
