// Runs jobs several at a time.

/**
 * Calls `run` for each job, in order, with at most `width` running. A job whose `lock` a running job
 * holds is passed over until that one ends. `run` must not reject.
 */
export async function runPool(jobs, width, run) {
  const waiting = [...jobs];
  const running = new Map();
  const canStart = ({ lock }) => !lock || [...running.keys()].every((job) => job.lock !== lock);
  while (waiting.length > 0) {
    const next = running.size < width ? waiting.findIndex(canStart) : -1;
    if (next === -1) {
      await Promise.race(running.values());
    } else {
      const [job] = waiting.splice(next, 1);
      running.set(
        job,
        run(job).then(() => running.delete(job)),
      );
    }
  }
  await Promise.all(running.values());
}
