"""A program's network calls, seen from outside it: native code never passes through Python."""

import re


class NetworkTrace:
    def __init__(self, strace, log):
        self.log = log
        calls = "trace=connect,sendto,sendmsg,sendmmsg"
        self.command = [strace, "-f", "--seccomp-bpf", "-e", calls, "-o", log]

    def contacts(self):
        """The address and port of each attempt, a name server's included."""
        lines = (line for line in self.log.read_text().splitlines() if "sa_family=AF_INET" in line)
        found = (re.search(r'htons\((\d+)\).*?"(.*?)"', line) for line in lines)
        return [(match[2], int(match[1])) for match in found]
