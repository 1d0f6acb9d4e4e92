-- What the analysts' file holds itself. The rows of a day are replaced together when it changes.

create table all_days (
    scope text, merchant text, channel text, currency text, business_date date,
    status text, reason text, version bigint, matched_version bigint,
    channel_rows bigint, local_rows bigint, looked_up bigint, channel_amount bigint, local_amount bigint,
    matched bigint, pending bigint, confirmed bigint, cleared bigint, open_amount bigint,
    lookback_days integer,
    -- What a closed day has carried ages until it is settled, whatever the day's signed figures say.
    unsettled_pending bigint, unsettled_confirmed bigint, unsettled_amount bigint
);

-- `unpaired_rows` counts the rows of a matcher that places only those with a finding.
create table files (scope text, business_date date, name text, path text, source text, unpaired_rows bigint);

-- By a file of `business_date`, some rows of `day` belong to cases of `case_date`.
create table links (scope text, business_date date, name text, day date, case_date date);

-- What a day's differences add to the open-items proof, and on which date.
create table moves (
    scope text, business_date date, booked_on date,
    new_rows bigint, new_amount bigint, cleared_rows bigint, cleared_amount bigint
);

-- A closed day's line of that proof, and all that had moved up to it.
create table signed (
    scope text, business_date date, through date,
    opening_rows bigint, new_rows bigint, cleared_rows bigint, open_rows bigint,
    opening_amount bigint, new_amount bigint, cleared_amount bigint, open_amount bigint,
    all_new_rows bigint, all_new_amount bigint, all_cleared_rows bigint, all_cleared_amount bigint
);

create table currencies (code text);

create table early_cases as
select '' as scope, business_date as day, '' as merchant, '' as channel, '' as currency, * from no_cases;

-- Each file under each day whose query needs it.
create view listed as
select *, concat(scope, '/', day, ',', source, ',', md5(path)[:20]) as alias
from (
    select name, scope, business_date, business_date as day, null::date as case_date, source, path
    from store.files
    union all
    select l.name, l.scope, l.business_date, day, case_date, null, path
    from store.links l
    join store.files f on f.name = 'cases' and f.scope = l.scope and f.business_date = case_date
);
