"""Each rank greets the next. Run it with: railhead run -n 4 python hello.py"""

import railhead

with railhead.join() as job:
    job.send(job.name.encode(), (job.rank + 1) % job.size)
    print(f"{job.name}: hello from {job.recv().decode()}")
