# gnuplot -c plot.gp DATA TITLE: prints an SVG of a file that report.py wrote, whose first block is Railhead's.
set terminal svg size 900,480 font "sans-serif,12" background "white" noenhanced
set title ARG2 font ",16"
set xlabel "message size; a point is the median of the rounds, and its bar spans their quartiles"
set key outside right top Left reverse
set logscale xy
set grid xtics ytics mytics linecolor "#dddddd" dashtype solid
set errorbars small

# People who are colour-blind can tell these apart.
colours = "#d55e00 #0072b2 #009e73 #cc79a7 #56b4e9 #e69f00 #888888 #332288 #000000 #aa4499"

plot for [i = 0:*] ARG1 index i using 1:3:2:4:xticlabels(5) with yerrorlines title columnheader(3) \
    linecolor rgb word(colours, i % words(colours) + 1) linewidth (i ? 1.5 : 3.5) pointtype i + 4 pointsize 0.6
