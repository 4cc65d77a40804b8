"""Rounds in which the server trains alone, on the data that it has received."""

from eafl_des.engine.coordinator import Coordinator
from eafl_des.engine.kernel import Steps
from eafl_des.model.termination import StopReason


class CentralizedCoordinator(Coordinator):
    def run_rounds(self) -> Steps[StopReason]:
        complete_count = int(self.ledger.is_complete.sum())
        if not complete_count or not (job := self.jobs.create_server_training(self.ledger.total_bits)):
            return StopReason.NO_COMPLETE_OFFLOAD
        while not (reason := self.get_stop_reason(consecutive_empty_rounds=0)):
            round_number = len(self.update_counts) + 1
            yield from self.run_server_job(self.trainer, job, round_number)
            self.finish_round(
                self.build_batch_without_clients(round_number, complete_count, has_server_update=True), []
            )
            self.recorder.flush_if_full()
        return reason
