#!/usr/bin/env bash
# Runs a program of the build tree on a processor that Bochs emulates, inside a Linux that holds nothing else.
set -euo pipefail
if (($# < 3)); then
  echo "usage: $0 KERNEL CPU PROGRAM [ARGUMENTS...], where 'bochs --help cpu' lists each CPU" >&2 && exit 2
fi
kernel=$(realpath "$1") cpu=$2 program=$(realpath "$3")
shift 3
tree=$(realpath "$(dirname "$0")/../../build/release")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
mkdir -p root/{bin,dev,proc,sys,tmp} disc

mapfile -t files < <(find "$program" "$tree"/{backends,plugins,samples} -type f \( -path "$program" -o -name '*.so' \) \
  -not -path '*/cuda/*')
mapfile -t libraries < <(ldd "${files[@]}" | grep -oP '\s\K/\S+(?= \()' | sort -u)
cp --parents --dereference "${files[@]}" "${libraries[@]}" root
cp "$(type -P busybox)" root/bin
cat >root/init <<TEXT
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev && mount -t proc proc /proc && mount -t sysfs sys /sys
grep -o 'avx[^ ]*' /proc/cpuinfo | xargs
${program@Q} ${*@Q}
echo "exit status \$?"
sleep 1
poweroff -f
TEXT
chmod +x root/init
(cd root && find . | cpio --create --format newc --quiet) >disc/initrd

cp "$kernel" disc/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
# The guest keeps to the plain forms of saving registers and copying memory.
echo "default vmlinuz initrd=initrd console=ttyS0,115200 loglevel=1 mitigations=off cryptomgr.notests" \
  "noxsaves clearcpuid=xsavec,pku,ospke,fsrm" >disc/isolinux.cfg
xorriso -as mkisofs -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc 2>/dev/null

cat >bochsrc <<TEXT
cpu: model=$cpu, ips=200000000, ignore_bad_msrs=1
memory: guest=1024, host=1024
clock: sync=none
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
sound: driver=dummy
panic: action=fatal
info: action=ignore
error: action=ignore
TEXT
# Debian's Bochs starts in its debugger, needs a terminal, and exits with 1 when the guest powers off.
echo continue >commands
TERM=vt100 script --quiet --command "bochs -q -f bochsrc -rc commands" screen </dev/null >/dev/null || true
[[ -s console ]] || { cat screen >&2 && exit 1; }
cat console
grep -q '^exit status 0' console
