//! A real Slurm of three nodes with two CPUs each, on this machine.
//!
//! It lives in namespaces of its own, whose only network is loopback, and ends with them. Needs root.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::Sandbox;

const CONFIGURATION: &str = "\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd-%n.pid
SlurmctldLogFile=DIR/slurmctld.log
SlurmdLogFile=DIR/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_min_interval=0
ReturnToService=2
NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES State=UP
";

/// The running cluster.
pub struct Cluster<'sandbox> {
    sandbox: &'sandbox Sandbox,
    keeper: Child,
}

impl<'sandbox> Cluster<'sandbox> {
    /// Starts it. `third_node` is shell code that runs first in that node's own view of the files.
    pub fn start(sandbox: &'sandbox Sandbox, third_node: &str) -> Self {
        let folder = sandbox.path("slurm").display().to_string();
        sandbox.ok("rm -rf slurm");
        sandbox.write("slurm/slurm.conf", CONFIGURATION.replace("DIR", &folder));
        sandbox.script("slurm/third-node", &format!("{third_node}\nexec slurmd -D -N n3"));
        let start = format!(
            "set -e; export PATH=/usr/sbin:/usr/bin SLURM_CONF={folder}/slurm.conf; cd {folder}
             hostname localhost; ip link set lo up
             ip address add 127.0.0.2/8 dev lo # getaddrinfo takes a machine with only 127.0.0.1 for one without IPv4
             mungekey --create --keyfile=munge.key
             munged --force --key-file=munge.key --socket={folder}/munge.socket --pid-file=munge.pid \\
               --log-file=munge.log --seed-file=munge.seed
             slurmctld -D & slurmd -D -N n1 & slurmd -D -N n2 & unshare --mount ./third-node &
             wait"
        );
        sandbox.script("slurm/start", &start);
        let mut command =
            sandbox.command("unshare --net --uts --pid --mount-proc --kill-child slurm/start");
        let log =
            std::fs::File::create(sandbox.path("slurm/start.log")).expect("the folder is there");
        let keeper =
            command.stdout(Stdio::null()).stderr(log).spawn().expect("unshare is installed");
        let (cluster, begun) = (Self { sandbox, keeper }, Instant::now());
        while !sandbox.path("slurm/slurmd-n3.pid").exists()
            || sandbox.run(&cluster.line("sinfo -h -t idle -o %D")).output != "3\n"
        {
            assert!(
                begun.elapsed().as_secs() < 20,
                "Slurm did not start: {}",
                sandbox.ok("tail slurm/start.log")
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        cluster
    }

    /// The line that runs `command`, which may start with variables, on the cluster's login node.
    pub fn line(&self, command: &str) -> String {
        let (namespaces, root) = (format!("/proc/{}/ns", self.keeper.id()), self.sandbox.path(""));
        format!(
            "SLURM_CONF={:?} nsenter --net={namespaces}/net --uts={namespaces}/uts --mount={namespaces}/mnt \
             --pid={namespaces}/pid_for_children --wd={root:?} env --default-signal=INT {}",
            self.sandbox.path("slurm/slurm.conf"),
            command.replacen(" offlink ", &format!(" {:?} ", crate::sandbox::offlink()), 1),
        )
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.keeper.kill().and_then(|()| self.keeper.wait()).ok();
    }
}
