"""Run dates through the asset graph in this process, printing each as it ends."""

import sys
from datetime import date

import dagster as dg

from recon.store.control import Control
from recon.store.workspace import Workspace
from recon_assets.definitions import JOB, defs
from resources.partitions import key_of


def main(dates: list[date]) -> int:
    workspace, job = Workspace.open(), defs.resolve_job_def(JOB)
    with dg.DagsterInstance.get() as instance:
        instance.add_dynamic_partitions("scope", list(workspace.scopes))
        for business_date in dates:
            for scope in (key for key, each in workspace.scopes.items() if each.has(business_date)):
                key = key_of(scope, business_date)
                result = job.execute_in_process(partition_key=key, instance=instance, raise_on_error=False)
                # The gate is meant to stop a day that is not complete. Any other failure is ours.
                if not result.success and not Control(workspace.var).day(scope, business_date).reason:
                    return 1
            print(business_date, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main([date.fromisoformat(argument) for argument in sys.argv[1:]]))
