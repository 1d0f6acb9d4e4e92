create view overpaid as
select m.* replace (d.version as version) from marks m join days d using (business_date, kind);
