-- A difference that waits is confirmed once the days around it are matched. If one of those
-- has since become incomplete, nothing new is confirmed and nothing confirmed is taken back.
create macro state_of(waits, readiness, was_confirmed) as if(
    not waits or readiness = 'matched' or (readiness = 'unsure' and was_confirmed), 'confirmed', 'pending'
);
