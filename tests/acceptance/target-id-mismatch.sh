# A gfx90a:xnack+ program calls a device function that libraries offer for gfx908, gfx90a:xnack-
# and gfx90a:xnack+. Only the last may be used; without it the link must fail and name the function.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
DEVICE const char *pick();
KERNEL main_kernel(const char **p) { *p = pick(); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
echo 'DEVICE const char *pick() { return TEXT; }' > pick.hip
library() { HIP_ARCHS=$2 hip_cc pick.hip -DTEXT="\"$3 code\"" -o $1.o; "$AR" rc lib$1.a $1.o; }
library older gfx908 wrong; library off gfx90a:xnack- wrong; library on gfx90a:xnack+ right
HIP_ARCHS=gfx90a:xnack+
hip_cc main.hip

hip_gives main main.o libolder.a liboff.a libon.a
image_holds gfx90a:xnack+ 'right code'
image_lacks gfx90a:xnack+ 'wrong code'
refused hip_link main.o libolder.a liboff.a -o app
link_says pick
