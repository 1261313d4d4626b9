<?xml version="1.0" encoding="UTF-8"?>
<lexicon>
  <phoneme-inventory>
    <phoneme><symbol>0</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>1</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>2</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>3</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>4</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>5</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>6</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>7</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>8</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>9</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>10</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>11</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>12</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>13</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>14</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>15</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>16</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>17</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>18</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>19</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>20</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>21</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>22</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>23</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>24</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>25</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>26</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>27</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>28</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>29</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>30</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>31</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>32</symbol><variation>none</variation></phoneme>
    <phoneme><symbol>33</symbol><variation>none</variation></phoneme>
  </phoneme-inventory>
  <lemma special="silence"><orth>[SILENCE]</orth><orth/><phon>33</phon><synt></synt><eval/></lemma>
  <lemma special="sentence-begin"><orth>[SENTENCE-BEGIN]</orth><synt><tok>&lt;s&gt;</tok></synt><eval/></lemma>
  <lemma special="sentence-end"><orth>[SENTENCE-END]</orth><synt><tok>&lt;/s&gt;</tok></synt><eval/></lemma>
  <lemma><orth>yes</orth><phon>30 31 32 3 4 5 24 25 26</phon></lemma>
  <lemma><orth>no</orth><phon>15 16 17 18 19 20</phon></lemma>
  <lemma><orth>go</orth><phon>9 10 11 18 19 20</phon></lemma>
  <lemma><orth>stop</orth><phon>24 25 26 27 28 29 0 1 2 21 22 23</phon></lemma>
  <lemma><orth>left</orth><phon>12 13 14 3 4 5 6 7 8 27 28 29</phon></lemma>
  <lemma><orth>less</orth><phon>12 13 14 3 4 5 24 25 26</phon></lemma>
  <lemma><orth>up</orth><phon>0 1 2 21 22 23</phon></lemma>
  <lemma><orth>note</orth><phon>15 16 17 18 19 20 27 28 29</phon></lemma>
</lexicon>
